"""The public face over recording, rules and views."""
