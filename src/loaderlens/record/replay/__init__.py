"""What the recorder and a replay must do in the same way."""
