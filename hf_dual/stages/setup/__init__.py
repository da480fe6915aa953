"""What happens before a run trains: its flags, their checks, and the state of its output folder."""
