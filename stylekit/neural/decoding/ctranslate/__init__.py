"""Search by the CTranslate2 inference engine, for a model that `export` can write."""
