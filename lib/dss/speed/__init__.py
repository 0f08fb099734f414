"""What a run and a fit cost in time and memory. Training never imports this."""
