"""A clinical study: many operations, their review, and their durations."""
