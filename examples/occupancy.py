"""Answers one reading from the room's sensors. Needs occ.onnx, and only the plain install."""

from tsk_edge import Predictor

predictor = Predictor("occ.onnx")
reading = {"Temperature": 22.4, "Humidity": 27.2, "Light": 480, "CO2": 900, "HumidityRatio": 0.0046}
if predictor.unfamiliar(reading)[0]:
    print("check the sensors: this reading is unlike the training data")
print(f"occupied: {predictor.predict(reading)[0]} (probability {predictor.predict_proba(reading).max():.2f})")
