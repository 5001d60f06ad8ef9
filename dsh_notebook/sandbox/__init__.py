"""Running code and sessions in processes of their own, confined by the operating system."""
