"""Topics that are things and materials, mapped in every image. docs/topics.md has the method.

In order of use: ``soft_words`` counts the words of each cell, ``segments`` joins cells into
documents, ``fitting`` fits pLSA to those, and ``upsampling`` gives each pixel a topic.
"""
