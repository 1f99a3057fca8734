"""Pure functions from results to Plotly figures, and their export."""
