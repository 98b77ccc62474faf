"""The code behind utils/check-exporters."""
