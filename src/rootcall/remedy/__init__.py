"""What happens after a diagnosis."""
