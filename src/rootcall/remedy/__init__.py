"""What happens after a diagnosis: disposition, review gates, approval and verification."""
