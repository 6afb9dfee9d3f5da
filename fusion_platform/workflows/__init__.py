"""All that has effects beyond the store: publishing, the champion's predictions and keeping studies fresh."""
