"""The server around the page: its address, who may reach it, what they may name, and its two APIs."""
