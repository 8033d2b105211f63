website:
  sidebar:
    contents:
      - index.ipynb
      - section: Guides
        contents:
          - guides/count_a_patient.ipynb
          - guides/review_and_teach.ipynb
          - guides/tune_to_your_microscope.ipynb
          - guides/scikit_learn.ipynb
          - guides/large_batches.ipynb
      - section: How it works
        contents:
          - auto: "0*.ipynb"
      - section: Methods
        contents:
          - auto: "methods/*.ipynb"
      - section: Reference
        contents:
          - guides/atlas.ipynb
          - guides/accuracy.ipynb
          - guides/model_card.ipynb
          - guides/speed.ipynb
          - guides/command_line.ipynb
          - guides/files_and_formats.ipynb
          - guides/reference.ipynb
          - guides/papers.ipynb
          - guides/contributing.ipynb
      - section: The rest of the source
        contents:
          - auto: files
          - auto: counting
          - auto: study
          - auto: views
          - 99_package.ipynb
