"""`hopblame lab-faults`."""

import click


@click.command()
@click.argument("specs", metavar="[SPEC]...", nargs=-1)
def command(specs: tuple[str, ...]) -> None:
    """Inside a lab, replace its faults. With no SPEC, repair them all.

    \b
    hopblame lab-faults core1--edge2@20%
    """
    from agent.testbed.faults import parse_faults
    from agent.testbed.lab.control import set_faults, surrounding_topology

    topology = surrounding_topology()
    set_faults(parse_faults(specs, topology))
