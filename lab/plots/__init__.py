"""Pictures for calibrate and inspect."""
