"""MQTT in and out, durable results, and the worker that joins them."""
