"""What each command does, from files and catalog to files and catalog."""
