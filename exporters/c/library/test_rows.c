/* Rows for the self-test are made up on the spot, as stored ones could take more flash than the model. */
static uint16_t make_test_row(input_t *x, uint16_t noise)
{
    for (size_t t = 0; t < TEST_SAMPLES; t++) {
        for (size_t column = 0; column < TEST_COLUMNS; column++) {
            noise = (uint16_t)((uint32_t)noise * 25173 + 13849);
            *x++ = (input_t)(test_lows[column] + test_steps[column] * (input_t)(noise >> 10));
        }
    }
    return noise;
}
