"""`tokstat report`: a comparison and the reasons for it, on one page that needs no network."""
