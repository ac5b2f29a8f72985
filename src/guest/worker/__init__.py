"""What runs in the user's process. The supervisor believes nothing of it but the value of the code."""
