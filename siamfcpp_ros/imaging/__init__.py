"""Frames in their own layouts, crops, drawing and video files."""
