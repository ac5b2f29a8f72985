"""Running the installer in a staging environment."""
