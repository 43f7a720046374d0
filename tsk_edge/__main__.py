from tsk_edge.cli import main

main(prog_name="tsk-edge")
