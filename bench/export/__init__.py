"""Exports a decision as HTML, Excel, Markdown, CSV or JSON, and draws its charts with Plotly."""
