// Feeds `tsk-edge capture`: one line for each sample, with the time at which it was taken.
// Change the rate, the names and read_sensors(). Read the sensors in the same way when the model runs.

const unsigned long RATE_HZ = 100;
const unsigned long BAUD = 115200;  // a line of 25 characters fits 460 times in a second
const char HEADER[] = "micros,ax,ay,az";
const int N_CHANNELS = 3;

void read_sensors(float *x) {
  x[0] = analogRead(A0);
  x[1] = analogRead(A1);
  x[2] = analogRead(A2);
}

const int DECIMALS = 0;  // give readings in g, for example, 3 or 4
const unsigned long PERIOD_US = 1000000 / RATE_HZ;
const unsigned long HEADER_PERIOD_US = 250000;  // not every board restarts when its port is opened
unsigned long due, last_header;

void setup() {
  Serial.begin(BAUD);
  Serial.println(HEADER);
  due = last_header = micros();
}

void loop() {
  // Differences of unsigned times stay right when micros() wraps round.
  const unsigned long now = micros();
  if (now - due < PERIOD_US) return;
  due += PERIOD_US;
  if (now - due > PERIOD_US / 4) return;  // too late: a gap is seen and counted, but a late sample would mislead

  float x[N_CHANNELS];
  read_sensors(x);
  Serial.print(due);
  for (int channel = 0; channel < N_CHANNELS; channel++) {
    Serial.print(',');
    Serial.print(x[channel], DECIMALS);
  }
  Serial.println();

  if (now - last_header >= HEADER_PERIOD_US) {
    last_header = now;
    Serial.println(HEADER);
  }
}
