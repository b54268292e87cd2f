"""Forecasting which agents' unlanded work will conflict, before either of them lands."""
