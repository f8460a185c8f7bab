"""The rules that every order passes."""
