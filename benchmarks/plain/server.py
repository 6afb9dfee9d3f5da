"""The plain study's model behind FastAPI: `python -m benchmarks.plain.server MODEL PORT`. It takes RNA alone."""

import sys

import joblib
import numpy as np
import pandas as pd
import uvicorn
from fastapi import FastAPI, Request

from benchmarks.plain.predict import predict

if __name__ == "__main__":
    app, model = FastAPI(), joblib.load(sys.argv[1])

    @app.get("/health")
    def health():
        return "ok"

    @app.post("/invocations")
    async def invocations(request: Request):
        samples = [record["rna"] for record in (await request.json())["inputs"]]
        genes = model["columns"]["rna"].tolist()
        values = np.array([[sample[gene] for gene in genes] for sample in samples], np.float32)
        answers = predict(model, {"rna": pd.DataFrame(values, columns=model["columns"]["rna"])})
        return {"predictions": answers.to_dict("records")}

    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[2]), log_level="warning")
