"""What to check for each cause."""

ADVICE = {
    "combustion": "Look for a weak cylinder: check exhaust temperatures, injectors and compression",
    "unbalance": "Check the mounts, and the flywheel, coupling, fan and rotor for loose or lost parts",
    "misalignment": "Check the alignment of engine and alternator, the coupling, and the feet for soft foot",
    "wide": "Measure this valve's clearance. If it is right, look at the rocker, lifter and cam for wear",
    "tight": "Measure this valve's clearance soon: a valve that can't close burns. Look for a sunken seat",
    "silent": "Look at this valve now. It may be held open or stuck, or its pushrod or rocker may be broken",
    "weak": "Check this cylinder's injector or spark plug, and then its compression",
    "hard": "Check this cylinder's injector for leaks or too much fuel",
    "knock": "Check this cylinder's injector or spark plug, and listen for knock and piston slap",
    "leak": "Do a leak-down test on this cylinder, and check its exhaust valve's clearance",
    "thermocouple": "Compare this cylinder's thermocouple with a hand-held thermometer",
    "own_timing": "Check this cylinder's injector or pump element, and its timing",
    "timing": "Check the injection or ignition timing, and whether the controller's settings were changed",
    "fuel_pressure": "Check the fuel pressure, the fuel filters and the pump",
    "some_valve": "Measure the valve clearances. A cam mark and `valves` in the fleet file would name it",
    "some_cylinder": "Compare the exhaust temperatures, or cut out the cylinders in turn",
    "impact": "Look for a bearing, pump or gear that turns at this rate, and for loose parts near the sensor",
}
