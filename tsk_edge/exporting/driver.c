/* For the check at export: reads binary rows, and writes each one's index, novelty, flag and outputs.
   With any argument, it prints what the self-test returns. */
#include <stdio.h>
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

int main(int argc, char **argv)
{
    static input_t x[N_COLUMNS];
    static output_t out[3 + N_OUTPUTS];
    if (argc > 1 && argv[1]) return printf("%d", SELF_TEST(x)) < 0;
#ifdef _WIN32
    _setmode(0, _O_BINARY);
    _setmode(1, _O_BINARY);
#endif
    while (fread(x, sizeof x, 1, stdin) == 1) {
        out[0] = (output_t)PREDICT(x, out + 3);
        out[1] = (output_t)NOVELTY(x);
        out[2] = (output_t)UNFAMILIAR(x);
        fwrite(out, sizeof out, 1, stdout);
    }
    return 0;
}
