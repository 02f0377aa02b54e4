"""What tests share: servers to start, data to make, and a model that follows a script."""
