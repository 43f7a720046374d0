int SELF_TEST(input_t *x)
{
    uint16_t noise = 1;
    for (size_t row = 0; row < N_TEST_ROWS; row++) {
        output_t out[N_OUTPUTS];
        noise = make_test_row(x, noise);
        if (PREDICT(x, out) < 0) return 1;
        for (size_t c = 0, at = row * N_OUTPUTS; c < N_OUTPUTS; c++, at++)
            if (!(out[c] >= test_least[at] && out[c] <= test_most[at])) return 1;
    }
    return 0;
}
