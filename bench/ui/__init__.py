"""Holds the app's widgets, forms and tabs. No other part of `bench` uses Streamlit."""
