"""What the process needs: its terminal, its fellow processes and its memory."""
