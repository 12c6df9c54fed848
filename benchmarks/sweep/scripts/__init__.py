"""What an analyst would write in place of each command. They know nothing of Hornbook."""
