"""Training and prediction on a Dask cluster, for tables that outgrow one machine or one GPU."""

try:
    from gpuboost.dask.prediction import predict, predict_proba, predict_survival_function
    from gpuboost.dask.training import fit
    from gpuboost.dask.watching import WorkerLostError
except ModuleNotFoundError as error:
    error.add_note("gpuboost.dask needs Dask. In a clone of gpuboost, run: pip install '.[dask]'")
    raise

__all__ = ["WorkerLostError", "fit", "predict", "predict_proba", "predict_survival_function"]
