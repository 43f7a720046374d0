static void reverse(input_t *values, size_t start, size_t end)
{
    while (start + 1 < end) {
        const input_t value = values[start];
        values[start++] = values[--end];
        values[end] = value;
    }
}

void RESTART(stream_t *stream)
{
    stream->next = 0;
    stream->n_samples = 0;
}

int PUSH(stream_t *stream, const input_t *sample, output_t *out)
{
    const size_t size = (size_t)WINDOW * N_CHANNELS;
    stream->last_row++;
    if (!are_readings(sample, N_CHANNELS)) {
        for (size_t c = 0; c < N_OUTPUTS; c++) out[c] = NO_ANSWER;
        stream->first_row = stream->last_row;
        RESTART(stream);
        return -1;
    }
    for (size_t c = 0; c < N_CHANNELS; c++) stream->window[stream->next++] = sample[c];
    if (stream->next == size) stream->next = 0;
    if (++stream->n_samples < WINDOW) return WAITING;

    /* Three reversals turn the ring in place, so that its oldest sample comes first. */
    reverse(stream->window, 0, stream->next);
    reverse(stream->window, stream->next, size);
    reverse(stream->window, 0, size);
    stream->next = 0;
    stream->n_samples -= HOP;
    stream->first_row = stream->last_row - (WINDOW - 1);
    return PREDICT(stream->window, out);
}
