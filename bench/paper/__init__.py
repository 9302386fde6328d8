"""The experiments of Sun et al., "Intelligence Processing Units Accelerate Neuromorphic Learning".

``python -m bench paper NAME --backend BACKEND`` gives a table and a plot for any trainer.
"""
