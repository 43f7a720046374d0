/* The float wrapper. Nothing else in this file uses floating point. */

void FROM_FLOATS(const float *values, input_t *x)
{
    for (size_t column = 0; column < N_CHANNELS; column++) {
        const float units = (values[column] - input_offsets[column]) / input_steps[column];
        int is_reading = units == units && values[column] - values[column] == 0; /* neither NaN nor infinity */
#if N_MARKERS
        for (size_t m = 0; m < N_MARKERS; m++)
            if (values[column] == float_markers[m] && IS_NUMBER(column)) is_reading = 0;
#endif
        if (!is_reading) x[column] = MISSING;
        else if (units >= MOST_INPUT || units <= -MOST_INPUT) x[column] = units > 0 ? MOST_INPUT : -MOST_INPUT;
        else x[column] = (input_t)(units + (units > 0 ? 0.5f : -0.5f));
    }
}

void TO_FLOATS(const int32_t *out, float *values)
{
    for (size_t c = 0; c < N_OUTPUTS; c++)
        values[c] = out[c] == NO_ANSWER ? NAN : (float)out[c] * output_steps[c] + output_offsets[c];
}

#if WINDOW == 1
int PREDICT_FLOATS(const float *row, float *values)
{
    input_t x[N_CHANNELS];
    int32_t out[N_OUTPUTS];
    FROM_FLOATS(row, x);
    const int index = PREDICT(x, out);
    TO_FLOATS(out, values);
    return index;
}
#endif
