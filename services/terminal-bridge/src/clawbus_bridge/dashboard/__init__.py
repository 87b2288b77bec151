"""The dashboard: pages in the browser, and the API behind them."""
