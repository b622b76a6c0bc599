"""What each input column adds to a raw score. All of it runs on the CPU."""
