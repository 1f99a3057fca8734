from experiments.children.control import Control as Control
from experiments.children.control import Listener as Listener
