"""Answers one reading from the room's sensors. Needs occ.onnx, and only the plain install."""

from tsk_edge import Predictor

predictor = Predictor("occ.onnx")
reading = {"Temperature": 22.4, "Humidity": 27.2, "Light": 480, "CO2": 900, "HumidityRatio": 0.0046}
if predictor.out_of_range(reading).any():
    print("check the sensors: a value is far outside the training range")
print(f"occupied: {predictor.predict(reading)[0]} (probability {predictor.predict_proba(reading).max():.2f})")
