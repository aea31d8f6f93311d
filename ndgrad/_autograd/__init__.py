"""What `autograd` builds on the engine: functions, derivatives of whole functions, and the tools that check them."""
