"""Handles the app's HTTP side: access control, and the sign-in routes that sit beside Streamlit."""
