"""Following the alerts topic, and telling people what it holds."""
