"""What every way of decoding runs on: `Method`, `Branch`, and the one stepper."""
