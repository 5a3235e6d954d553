"""From messages in any order to windows of one working cycle."""
