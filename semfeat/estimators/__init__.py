"""Images to answers: classes, clusters, search results and topic maps."""
