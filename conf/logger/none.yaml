backend: null
