"""What the sections that time the kernel library share."""
