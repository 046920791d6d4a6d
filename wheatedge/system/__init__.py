"""What this machine has and can do. Importing a module here loads no heavy package."""
