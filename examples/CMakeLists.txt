# Programs that show the API. The tests run them.
